"""What the commands share between their options and the segmenter: the start of a run, and its outputs."""

from stereofg.run.rig import RigPlan, plan_rig
from stereofg.run.sinks import Sinks, check_sinks, result_record
from stereofg.run.startup import Startup

__all__ = ["RigPlan", "Sinks", "Startup", "check_sinks", "plan_rig", "result_record"]
