"""Renders runs: for the terminal, and as HTML, JUnit, Markdown and GitHub annotations."""
