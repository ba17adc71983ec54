import asyncio
from decimal import Decimal

import pytest

from support.money import priced, suite_of, using
from support.thrice_fixtures import thrice_at_work
from thrice.events.ledger.costs import Role
from thrice.events.refusals import Forbidden, InsufficientBalance
from thrice.services.billing.forecasts import Forecast
from thrice.services.billing.spending import spending
from thrice.services.operations.money import CREDIT_BALANCE, ESTIMATE, GET_BALANCE
from thrice.services.operations.runs import START_RUN


async def credit(user, amount, **options):
    return await user.acting_as("root", roles=["platform_admin"]).call(CREDIT_BALANCE, {"amount": amount}, **options)


async def settled_balance(user):
    held = await user.call(GET_BALANCE, {})
    assert held.reservations == {}
    return held.balance


@pytest.fixture
async def ada(embedded_settings, scripted):
    models = {
        "small": priced(scripted),
        "mine": priced(scripted, "mine", own_key=True),
        "unknown": priced(scripted, "unknown", price=None),
    }
    async with thrice_at_work(embedded_settings | {"models": models}) as user:
        yield user


async def test_a_tenant_has_no_limit_and_no_ledger_until_it_is_credited(ada):
    assert (await ada.run(suite_of(3))).cost.billed == Decimal("0.03")
    assert (await ada.call(GET_BALANCE, {})).balance is None
    assert [batch async for batch in ada.app.log.read("acme", "ledger")] == []


async def test_only_the_platform_credits_and_a_repeat_credits_once(ada):
    with pytest.raises(Forbidden):
        await ada.call(CREDIT_BALANCE, {"amount": "1"})
    for _ in range(2):
        assert (await credit(ada, "0.1", key="invoice-7")).balance == Decimal("0.1")
    assert (await credit(ada, 0.2)).balance == Decimal("0.3")
    assert (await ada.acting_as(tenant="other").call(GET_BALANCE, {})).balance is None


async def test_a_run_beyond_its_estimate_tops_up_and_pays_its_bill(store_settings, scripted):
    async with thrice_at_work(store_settings | {"models": {"small": priced(scripted)}}) as ada:
        await credit(ada, "1")
        run = await ada.run(suite_of(20), concurrency=4)
        assert (run.status, run.cost.billed) == ("passed", Decimal("0.2"))
        assert run.cost.estimated < Decimal("0.02")
        assert await settled_balance(ada) == Decimal("0.8")


@pytest.mark.parametrize("in_flight", [1, 4])
async def test_a_run_stops_at_the_balance_within_the_attempts_in_flight(ada, scripted, in_flight):
    await credit(ada, "0.095")
    run = await ada.run(suite_of(40), concurrency=in_flight)
    assert (run.status, run.stop_reason) == ("stopped", "Stopped on reaching the balance.")
    assert 10 <= len(scripted.requests) < 10 + in_flight
    assert await settled_balance(ada) == Decimal("0.095") - Decimal("0.01") * len(scripted.requests)


async def test_a_balance_that_just_covers_the_bill_is_enough(ada):
    await ada.run(suite_of(5))
    await credit(ada, "0.05")
    assert (await ada.run(suite_id="s", concurrency=1)).status == "passed"
    assert await settled_balance(ada) == 0


async def test_max_cost_counts_your_own_key_and_the_balance_does_not(ada):
    await credit(ada, "0")
    run = await ada.run(suite_of(10), target="model:mine", max_cost="0.03", concurrency=1)
    assert (run.status, run.cost.total, run.cost.billed) == ("stopped", Decimal("0.03"), 0)
    assert await settled_balance(ada) == 0


async def test_a_max_cost_of_nothing_spends_nothing(ada, scripted):
    run = await ada.run(suite_of(3), max_cost="0")
    assert (run.status, scripted.requests) == ("stopped", [])
    assert (await ada.run(suite_of(), outputs=["ok"], max_cost="0")).status == "passed"


@pytest.mark.parametrize(("target", "said"), [("model:small", "is estimated at"), ("model:unknown", "has no price")])
async def test_what_the_balance_cannot_hold_is_refused_before_any_call(ada, scripted, target, said):
    await credit(ada, "0.0001")
    fields = {"suite": suite_of(), "target": target}
    assert not (await ada.call(ESTIMATE, fields)).affordable
    with pytest.raises(InsufficientBalance, match=said) as refusal:
        await ada.call(START_RUN, fields)
    assert (refusal.value.details["available"], scripted.requests) == ("0.0001", [])


async def test_a_run_that_began_before_the_first_credit_is_not_charged(ada, scripted):
    credited = []

    async def after_the_credit(_):
        while not credited:
            await asyncio.sleep(0.01)
        return using(1000, 1000)

    scripted.model("small", after_the_credit)
    start = {"suite": suite_of(3), "concurrency": 1}
    await ada.call(START_RUN, start, key="k")
    credited.append(await credit(ada, "0.001"))
    assert (await ada.call(START_RUN, start, key="k", wait_s=60)).status == "passed"
    assert await settled_balance(ada) == Decimal("0.001")


async def test_racing_repeats_of_one_request_pay_once(ada):
    await credit(ada, "1")
    runs = await asyncio.gather(*(ada.call(START_RUN, {"suite": suite_of(2)}, key="k", wait_s=60) for _ in range(6)))
    assert len({run.run_id for run in runs}) == 1
    assert await settled_balance(ada) == Decimal("0.98")


async def test_calls_outside_a_run_are_reserved_and_billed_even_after_an_error(ada):
    app = ada.app
    forecast = Forecast.of_calls(app.settings, "acme", "small", characters=3996, output_tokens=500)

    async def ask_then_fail():
        async with spending(app, "acme", "ada", forecast) as meter:
            assert (await ada.call(GET_BALANCE, {})).reserved == Decimal("0.006")
            await app.endpoints.asker("acme", "small", Role.ASSISTANT, meter)([{"role": "user", "content": "Hi"}])
            raise KeyError

    await credit(ada, "0.012")
    with pytest.raises(KeyError):
        await ask_then_fail()
    assert await settled_balance(ada) == Decimal("0.002")
    with pytest.raises(InsufficientBalance):
        await ask_then_fail()
