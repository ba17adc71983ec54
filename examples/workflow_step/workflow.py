"""A workflow that sorts support tickets, and scores itself with the evaluation step when it is being tested.

WORKFLOW_URL=http://127.0.0.1:8100 thrice serve &
export THRICE_TOKEN=$(thrice token --tenant acme --sub workflow --role agent) THRICE_SERVER=http://127.0.0.1:8400
python workflow.py 8100 &
thrice run suite.yaml && thrice export last results.xlsx
"""

import sys
import uuid
from functools import partial

from aiohttp import web

import thrice

MEASURE = {
    "operation": "setMetrics",
    "metric": "stringSimilarity",
    "expected": '{{ $node["Déclencheur d\'évaluation"].json.attendu }}',
    "actual": "{{ $json.response }}",
}
WRITE = {"operation": "setOutputs", "outputs": {"obtenu": "{{ $json.response }}"}}


async def sort_ticket(request):
    ticket = await request.json()
    item = {"response": "billing" if "invoice" in ticket["input"] else "support"}

    step = partial(
        thrice.step,
        items=[item],
        nodes={"Déclencheur d'évaluation": ticket.get("vars")},
        attempt=request.headers.get("Thrice-Attempt"),
    )
    if (await step({"operation": "checkIfEvaluating"}))["evaluation"]:
        await step(MEASURE)
        await step(WRITE)
    else:
        print(f"Ticket sent to {item['response']}.")

    link = f"https://workflows.example/executions/{uuid.uuid4()}"
    return web.json_response({"reply": item["response"], "execution_url": link})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/", sort_ticket)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
