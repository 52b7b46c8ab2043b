import pytest
from hangdoc.reduce.text import laid_out, looks_whole, weight
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        (b"int f() { return puts(\"})\") + '('; } // {", True),
        (b"\xef\xbb\xbf#define OPEN { \\\r\n (\r\nint x;\r\n", True),
        (b"#[test] fn f<'a>(x: &'a u8) {\n}", True),
        (b"int f() { g();", False),
        (b"int x = f(1)", False),
        (b"int x = (a[1)];", False),
    ],
)
def test_input_cut_off_in_mid_sentence_is_not_whole(text, whole):
    assert looks_whole(text) == whole


def test_layout_keeps_directives_and_strings_and_drops_comments():
    text = b'struct A\n{\n int x ; // why\n} ;  void f(){\n #pragma unroll\n for(;;) g("a  ;");}'
    assert laid_out(text).decode().splitlines() == [
        "struct A { int x; };",
        "void f(){",
        "#pragma unroll",
        '  for(;;) g("a  ;");',
        "}",
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([b"{", b"}", b"(", b")", b";", b" ", b"\n", b"x", b"y" * 60])))
def test_layout_only_moves_white_space_and_settles(tokens):
    text = b"".join(tokens)
    once = laid_out(text)
    assert b"".join(once.split()) == b"".join(text.split())
    assert weight(once) == weight(text)
    assert laid_out(laid_out(once)) == laid_out(once)
