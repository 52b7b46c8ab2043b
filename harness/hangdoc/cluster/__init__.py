"""One diagnosis for a job on many hosts, from the runs that its ranks saved or over SSH."""
