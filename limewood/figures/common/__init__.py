"""Building blocks of all figures: the theme, text, axes, traces and layouts. A `Spec` is a plain Plotly dict."""
