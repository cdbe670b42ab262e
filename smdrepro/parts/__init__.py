"""The mathematics: potentials, losses, links, sets, schedules, sample sources, and users' own."""
