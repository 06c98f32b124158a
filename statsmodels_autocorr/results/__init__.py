"""What every fit can do: tests, resampling, predictions, marginal effects and notes."""
