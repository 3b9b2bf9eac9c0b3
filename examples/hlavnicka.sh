#!/usr/bin/env bash
# Score a clinic's UPDRS III exams with the published IRT-LED model, which needs no training.
# Usage: hlavnicka.sh path/to/pd_hlavnicka_updrs3_items.csv
set -euo pipefail
mapping=$(dirname "$0")/hlavnicka.toml

nigra ingest "$1" --mapping "$mapping"
nigra score "$1" --mapping "$mapping" --model irt-led-published --out prague-scores.csv
nigra sql "
  SELECT cohort, count(*) AS people,
         round(avg(nontremor_severity), 2) AS nontremor, round(avg(tremor_severity), 2) AS tremor
  FROM 'prague-scores.csv' JOIN participants USING (participant_id) GROUP BY cohort ORDER BY cohort"
