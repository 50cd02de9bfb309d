"""The checks of the project "A framework of your own". Each takes the project's folder."""

from edutensor import absent as _absent
from edutensor.projects.framework.bridge import recorded as recorded
from edutensor.projects.framework.bridge import strided as strided
from edutensor.projects.framework.check_arrays import broadcasting as broadcasting
from edutensor.projects.framework.check_arrays import layout as layout
from edutensor.projects.framework.check_arrays import reductions as reductions
from edutensor.projects.framework.check_arrays import views as views
from edutensor.projects.framework.check_autograd import convolution as convolution
from edutensor.projects.framework.check_autograd import ops as ops
from edutensor.projects.framework.check_autograd import walk as walk
from edutensor.projects.framework.check_layers import adam as adam
from edutensor.projects.framework.check_layers import digits as digits
from edutensor.projects.framework.check_layers import layers as layers
from edutensor.projects.framework.harness import stages as _stages

STAGES, load, view = _stages.checks, _stages.load, _stages.view
_absent.export_imports(globals())
