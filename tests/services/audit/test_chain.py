import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from thrice.services.audit.chain import BadLine, check_extends, export, verify

KEY, OTHER_KEY = (Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32) for seed in (1, 2))
NOON = datetime(2026, 12, 25, 12, tzinfo=UTC)


def exported(reasons="abcd", *, key=KEY, tenant="acme", at=NOON):
    return list(export(tenant, [{"type": "VerdictWaived", "reason": reason} for reason in reasons], at, key))


def verified(lines, key=KEY):
    return verify(lines, key.public_key())


def first_bad(check, *arguments):
    with pytest.raises(BadLine) as bad:
        check(*arguments)
    return bad.value


def test_the_format_can_be_checked_without_thrice():
    lines, previous = exported(["été\u2028\0"]), "0" * 64
    for line in lines:
        fields = json.loads(line.decode("ascii"))
        signature = bytes.fromhex(fields.pop("signature"))
        KEY.public_key().verify(signature, json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())
        assert fields["previous"] == previous
        previous = hashlib.sha256(line.rstrip()).hexdigest()
    assert json.loads(lines[0])["reason"] == "été\u2028\0"
    assert fields | {"previous": ""} == {
        "type": "Trailer",
        "format": 1,
        "tenant": "acme",
        "line": 2,
        "decisions": 1,
        "exported_at": "2026-12-25T12:00:00.000000Z",
        "previous": "",
    }


def test_any_changed_byte_is_found_in_its_line():
    lines = exported("ab")
    for index, line in enumerate(lines):
        for place in range(len(line)):
            edited = line[:place] + bytes([line[place] ^ 1]) + line[place + 1 :]
            assert first_bad(verified, [*lines[:index], edited, *lines[index + 1 :]]).number == index + 1


@pytest.mark.parametrize(
    ("order", "number", "problem"),
    [
        ([1, 2, 3, 4], 1, "was line 2"),
        ([0, 1, 2, 4], 4, "was line 5"),
        ([0, 2, 1, 3, 4], 2, "was line 3"),
        ([0, 1, 1, 2, 3, 4], 3, "was line 2"),
        ([0, 1, 2, 3, 4, 3], 6, "after the trailer"),
        ([0, 1, 2, 3], 5, "cut off"),
        ([], 1, "cut off"),
    ],
)
def test_a_removed_moved_or_repeated_line_is_named(order, number, problem):
    lines = exported()
    bad = first_bad(verified, [lines[index] for index in order])
    assert (bad.number, problem in bad.problem) == (number, True)


def test_an_edit_is_named_even_when_the_hashes_after_it_were_recomputed():
    lines = exported()
    lines[1] = lines[1].replace(b'"reason":"b"', b'"reason":"x"')
    for index in range(2, len(lines)):
        stale, fresh = json.loads(lines[index])["previous"], hashlib.sha256(lines[index - 1].rstrip()).hexdigest()
        lines[index] = lines[index].replace(stale.encode(), fresh.encode())
    assert first_bad(verified, lines).number == 2


def test_a_genuine_line_of_another_export_is_found():
    assert first_bad(verified, [*exported("abcd")[:2], *exported("axcd")[2:]]).number == 3


def test_another_key_is_suspected():
    assert "another key" in first_bad(verified, exported(key=OTHER_KEY)).problem


def test_line_endings_and_a_byte_order_mark_change_nothing():
    saved = b"\xef\xbb\xbf" + b"".join(exported()).replace(b"\n", b"\r\n").rstrip()
    assert verified(saved.splitlines(keepends=True)) == verified(exported())


def test_an_export_extends_an_earlier_one_whichever_key_signed_it():
    for earlier in ("", "ab", "abcd"):
        check_extends(verified(exported(key=OTHER_KEY), OTHER_KEY), verified(exported(earlier)))


@pytest.mark.parametrize(
    ("later", "number", "problem"),
    [
        (exported("axcde"), 2, "rewritten"),
        (exported("abde"), 3, "rewritten"),
        (exported("abc"), 4, "removed"),
        (exported("abc", at=NOON - timedelta(days=1)), 4, "older of the two"),
        (exported(tenant="other"), 1, '"other"'),
    ],
)
def test_a_history_that_was_signed_afresh_does_not(later, number, problem):
    bad = first_bad(check_extends, verified(later), verified(exported()))
    assert (bad.number, problem in bad.problem) == (number, True)
