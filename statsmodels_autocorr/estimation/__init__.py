"""From checked arrays to estimates: least squares, maximum likelihood and whitening."""
