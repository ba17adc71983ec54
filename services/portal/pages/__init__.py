"""One module for each part of the portal. Each `routes` table here is mounted."""
