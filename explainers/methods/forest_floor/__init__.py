"""forestFloor: feature contributions, their smoothed effects and their goodness of fit."""
