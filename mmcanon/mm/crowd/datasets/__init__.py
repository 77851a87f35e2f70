"""Images with a point on each head."""

from ._point_folder import PointFolder
from ._published import UCFCC50, UCFQNRF, JHUCrowd, NWPUCrowd, P2PNetLists, ShanghaiTech
