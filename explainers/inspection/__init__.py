"""Global model inspection: importance, partial dependence, surrogates, performance, error analysis and fairness."""
