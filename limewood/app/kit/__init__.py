"""Extensions to Shiny: a Plotly output, background jobs, typed URL state, input bindings and downloads."""
