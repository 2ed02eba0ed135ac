"""What a case stores for the report's figures: small arrays, in the data's own units.

`train_score`, `test_score`, `loss`, `epochs`   the learning curve; NaN where a score is undefined
`features`                 the encoded features' names
`coefficients/BACKEND`     a linear model as `[features + 1, outputs]`, with the intercept last
`truth`, `predicted/BACKEND`   a sample of the test rows, or of the training rows if there are none
`points`, `points_truth`   with one or two features, a sample of the training rows
`line_x`, `line_y`         with one feature, the fitted values or each class's probability
`grid_x`, `grid_y`, `frames`   with two features and classes, at each epoch of the curve, the
                           probability of class 1 or, with three or more, the likeliest class
"""

from backends import Array

PlotData = dict[str, Array]

CURVE_ROWS = 2000
"""A learning curve is scored on at most this many training rows, and as many test rows."""
