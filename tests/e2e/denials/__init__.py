"""The table of denials. case.py says what a row means, and test_denials.py runs them."""
