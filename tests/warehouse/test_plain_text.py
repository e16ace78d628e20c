from warehouse.prose.plain_text import escape_markdown, printable


def test_markdown_holds_no_control_character_mention_or_link():
    escaped = escape_markdown("\x1b[2J @team #12 https://example.com é")
    assert escaped == "\\\\x1b\\[2J @\u200bteam #\u200b12 https:\u200b//example.com é"


def test_the_spaces_and_joiners_of_a_language_are_kept():
    words = "10\u00a0kg 東京\u3000駅 می\u200cروم"
    assert printable(f"{words}\u202e\n") == f"{words}\\u202e\\n"
