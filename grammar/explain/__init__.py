"""Why a constraint behaves as it does: its likely mistakes, the cause of a rejection, samples and traces."""
