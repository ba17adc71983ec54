"""What can be said to Thrice and what happened: pure, apart from `log`. Internal."""
