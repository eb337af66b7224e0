import json
from dataclasses import asdict

import numpy as np
import pytest

from stereofg import InputError
from stereofg.parameters import StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS


@pytest.mark.parametrize(("name", "bits"), StereoParameters.RUN_TIME_BITS.items())
def test_a_value_that_its_register_cannot_hold_is_refused(name, bits):
    for value in (-1, 2**bits, 1.5, "3", True):
        with pytest.raises(InputError, match=name):
            StereoParameters(**{name: value})


@pytest.mark.parametrize("given", [{"disparities": 0}, {"disparities": None}, {"aggregation": "SGBM"}])
def test_no_disparities_or_an_unknown_aggregation_is_refused(given):
    with pytest.raises(InputError, match=next(iter(given))):
        StereoParameters(**given)


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_parameters_survive_json_with_every_default_spelled_out(aggregation):
    parameters = StereoParameters(disparities=np.int64(48), aggregation=aggregation, texture=0)
    saved = json.loads(json.dumps(asdict(parameters)))
    assert None not in saved.values()
    assert saved["texture"] == 0
    assert StereoParameters(**saved) == parameters
