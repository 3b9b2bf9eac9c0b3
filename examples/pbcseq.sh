#!/usr/bin/env bash
# Train LTJMM-H on pbcseq, score its held-out people, and ask whether a later latent time goes with earlier death.
# Usage: pbcseq.sh path/to/pbcseq.csv
set -euo pipefail
mapping=$(dirname "$0")/pbcseq.toml

nigra ingest "$1" --mapping "$mapping"
nigra train ltjmm
nigra sql "FROM '${1//\'/\'\'}' WHERE 'pbc:' || id IN (SELECT participant_id FROM holdout WHERE held_out)" > held-out.csv
nigra score held-out.csv --mapping "$mapping" --model ltjmm --out pbc-scores.csv

# Harrell's concordance from the first visit alone: of the pairs in which one person is known to have died first,
# the share in which that person had the later latent time.
nigra sql "
  WITH people AS (
    SELECT latent_time, futime, status = 2 AS died
    FROM 'pbc-scores.csv' JOIN 'held-out.csv' ON id = source_id WHERE years = 0 AND day = 0)
  SELECT (SELECT count(*) FROM people) AS people, count(*) AS pairs,
         round(avg((sign(sooner.latent_time - later.latent_time) + 1) / 2), 3) AS concordance
  FROM people AS sooner JOIN people AS later ON sooner.died AND sooner.futime < later.futime"
