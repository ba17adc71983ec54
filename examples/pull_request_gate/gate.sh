#!/bin/sh
# Exits 1 when a case does worse on the pull request's agent than in production.
#
#     PREVIEW_URL=http://127.0.0.1:8100/chat PRODUCTION_URL=https://agent.example/chat sh gate.sh
cd "$(dirname "$0")" || exit 2
exec thrice run suite.yaml --compare agent:support@production --yes --meta "commit=${COMMIT:-unknown}" \
    --junit reports/junit.xml --markdown reports/summary.md
