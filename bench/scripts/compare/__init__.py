"""What two scripts do differently, and what each difference does to the score."""
