"""A run's files. The API's own routes take a bearer token, which a link cannot carry."""

from urllib.parse import quote

from aiohttp import web

from thrice.events.refusals import not_found
from thrice.services.operations.downloads import GET_DATASET_CSV, GET_DATASET_XLSX, GET_JUNIT
from thrice.services.portal.report import html_report
from thrice.services.portal.visits import Routes, Visit

_FILES = {"junit.xml": GET_JUNIT, "dataset.csv": GET_DATASET_CSV, "dataset.xlsx": GET_DATASET_XLSX}

routes = Routes()


@routes.get("/quality/runs/{run_id}/download/{name}")
async def download(visit: Visit) -> web.Response:
    run_id, name = visit.path["run_id"], visit.path["name"]
    if name == "report.html":
        report = await html_report(visit.client, run_id, visit.language)
        return _attachment(f"{run_id}.html", "text/html; charset=utf-8", report.encode())
    if name not in _FILES:
        raise not_found("file", name)
    file = await visit.call(_FILES[name], {"run_id": run_id})
    return _attachment(file.file_name or name, file.content_type, file.body)


def _attachment(file_name: str, content_type: str, body: bytes) -> web.Response:
    disposition = f'attachment; filename="{quote(file_name)}"'
    return web.Response(body=body, headers={"Content-Type": content_type, "Content-Disposition": disposition})
