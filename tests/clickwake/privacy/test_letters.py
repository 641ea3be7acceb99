import json

from clickwake.privacy.letters import letter_in, shown_to, users_in
from core.settings import Settings
from stream.dead_letters import DeadLetter


def users(message, settings=None):
    return users_in(DeadLetter("t", 0, 0, "", value=message), settings or Settings())


def test_a_broken_message_still_names_its_users():
    assert users('[{"user": "a\\"b"}, {"user":42}, {"user":"\\x"}, {"user": "cut') == {'a"b', "42"}
    assert users('{"user":42') == set()


def test_an_id_is_found_however_its_producer_spelt_it():
    assert users(json.dumps([{"user": "茶"}, {"user": 12.0}]) + '{"user":"a\\/b"}') == {"茶", "12", "a/b"}


def test_an_event_in_clickwakes_own_shape_names_its_user_under_a_mapping_too():
    settings = Settings(mapping={"fields": {"user": "who.uid"}})
    assert users('{"user":"own"} {"who":{"uid":"mapped"}}', settings) == {"own", "mapped"}


def test_what_is_no_letter_is_passed_over():
    assert [letter_in(value) for value in (None, b"\xff", b"{}")] == [None] * 3


def test_an_export_leaves_out_a_message_that_names_someone_else_too():
    alone = DeadLetter("events", 0, 1, "bad", value='{"user":"ann"}')
    both = DeadLetter("events", 0, 2, "got bob", value='[{"user":"ann"},{"user":"bob"}]')
    assert [shown_to(user, alone, Settings()) for user in ("ann", "bob")] == [alone, None]
    shown = shown_to("ann", both, Settings())
    assert shown.offset == 2
    assert "bob" not in repr(shown)
