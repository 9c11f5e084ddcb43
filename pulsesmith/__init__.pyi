# The public API. lazy_loader reads this file at run time, and accepts only relative imports.

from .api.analyze import analyze as analyze
from .api.calibrate import calibrate as calibrate
from .api.classify import classify as classify
from .api.compare import compare as compare
from .api.demo import demo as demo
from .api.evaluate import evaluate as evaluate
from .api.import_qkeras import import_qkeras as import_qkeras
from .api.inspect import inspect as inspect
from .api.label import label as label
from .api.monitor import monitor as monitor
from .api.simulate import simulate as simulate
from .api.to_table import to_table as to_table
from .api.train import train as train
from .api.trigger import trigger as trigger
from .api.upload import upload as upload
from .api.verify import verify as verify
from .data import Recording as Recording
from .data import read as read
from .device.client import Instrument as Instrument
from .errors import BadFilesError as BadFilesError
from .errors import PulsesmithError as PulsesmithError
from .model import Model as Model
from .model import Stream as Stream
from .model import Thresholds as Thresholds
from .model import load as load
from .targets import Firmware as Firmware
from .targets import Verification as Verification
from .targets import compile as compile
from .targets import generate as generate
from .testing.vectors import random_records as random_records
from .testing.vectors import worst_cases as worst_cases

__version__: str
