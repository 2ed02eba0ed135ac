"""The page's figures, by subject. To add one, write a function here and call it in `outline`."""
