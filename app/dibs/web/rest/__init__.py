"""The routes under /ws/v1: YuniKorn's, with its names and units, and those that the commands read."""
