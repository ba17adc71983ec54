"""What people decided about results: waivers and flags, in one stream per suite."""
