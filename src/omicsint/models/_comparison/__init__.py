"""The methods that the papers compare against: the CCA variants and MOGONET."""
