"""The benchmarks read what the product writes."""

import dataclasses
import json

from benchmarks import estimates
from components.assessment.powered import Range
from components.assessment.recall import Recall
from components.assessment.signs import Consensus, Signs
from components.assessment.verdict import Evidence, Share, decide


def test_a_stored_verdict_is_judged_again_as_it_was():
    signs = Signs(3, 0.9, 0.8, Share(0.9, 40), None, Share(0.8, 40), None, Consensus(200, 0.7, 0.6))
    evidence = Evidence(
        Range(0.7, 0.5, 0.9), weakest_in_source=Recall("cat", 1, 30), strangers=Share(0.1, 200)
    )
    stored = json.loads(json.dumps(decide(evidence) | {"signs": dataclasses.asdict(signs)}))
    read_signs, read_evidence = estimates.signs_and_evidence(stored)
    assert read_signs == signs
    assert decide(read_evidence)["reasons"] == stored["reasons"]
