"""The Shiny app: a module for each page and card, and the state that they share."""
