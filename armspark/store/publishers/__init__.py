"""Publishers make the latest run visible outside its directory."""
