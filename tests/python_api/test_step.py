import thrice
from support.thrice_fixtures import thrice_at_work

SUITE = {
    "id": "workflow",
    "targets": [{"ref": "agent:flow@1", "connection": "flow"}],
    "cases": [{"input": "Hi", "rules": [{"contains": "Hello"}]}],
}


async def test_the_step_reaches_the_thrice_that_called_whatever_the_current_folder(embedded_settings):
    async def workflow(_):
        await thrice.step({"operation": "setMetrics", "metric": "customMetrics", "metrics": {"words": 7}})
        return "Hello"

    async with thrice_at_work(embedded_settings, functions={"flow": workflow}) as ada:
        run = await ada.run(SUITE)

    assert [attempt.metrics for attempt in run.case_results[0].attempts] == [{"words": 7}] * 3
