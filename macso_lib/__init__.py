"""Neural-network calibration, written to be read.

Import what you need: `from macso_lib import losses, metrics, posthoc, training`. Nothing is
imported here, so that the metrics and the command line start without torch.
"""

__version__ = "0.1.0"
