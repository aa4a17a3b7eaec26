"""Render a scan's heights as an image under oblique light, which makes the striae visible."""

import base64
import io

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter1d

from limewood.figures.common.theme import Spec

MAX_IMAGE_SIZE = 1600  # pixels
TREND_WIDTH = 300  # µm; a slope that persists over this width is the bullet's curvature, and is subtracted.
SATURATION_SLOPE = 0.16  # The slope that is rendered nearly black or white.
MISSING_GREY = 246  # The grey level of missing values.


def make_shaded_image(heights: np.ndarray, x_step: float, left: float, top: float, height: float) -> Spec:
    """Return a Plotly layout image of `heights` (y_count, x_count), shaded by their slope along x.

    Row 0 is at the bottom, and the columns are `x_step` apart. `left`, `top` and `height` position the image in the
    data coordinates of the first axes. All lengths are in µm.
    """
    stride = -(-max(heights.shape) // MAX_IMAGE_SIZE)
    slope = np.gradient(heights[::-stride, ::stride], x_step * stride, axis=1)
    median_slope = np.ma.median(np.ma.masked_invalid(slope[:: max(len(slope) // 40, 1)]), axis=0).filled(0)
    trend = uniform_filter1d(median_slope.clip(-0.4, 0.4), max(round(TREND_WIDTH / (x_step * stride)), 1))
    grey = np.nan_to_num(140 + 110 * np.tanh((slope - trend) / SATURATION_SLOPE), nan=MISSING_GREY)
    file = io.BytesIO()
    Image.fromarray(grey.astype(np.uint8)).save(file, "JPEG", quality=70)
    source = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    geometry = {"xref": "x", "yref": "y", "x": left, "y": top, "sizex": heights.shape[1] * x_step, "sizey": height}
    return {"source": source, **geometry, "sizing": "stretch", "layer": "below"}
