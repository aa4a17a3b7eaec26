"""Load model files without trusting their contents."""
