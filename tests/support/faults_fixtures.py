"""What the tests of faults and limits start from. Their modules load only in the tests that use them."""

import pytest

pytest.register_assert_rewrite("support.faults", "support.fleet")


@pytest.fixture
def paid_target(scripted):
    from support.faults import Target

    return Target(scripted)


@pytest.fixture
def fleet(tmp_path):
    from support.fleet import Fleet

    fleet = Fleet(tmp_path)
    yield fleet
    fleet.kill()
    for member in fleet.members:
        lines = [line for line in member.log.read_text().splitlines() if "/v1/" not in line]
        print(f"{member.log.name}:", *lines[-30:], sep="\n")
