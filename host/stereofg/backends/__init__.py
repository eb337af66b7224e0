"""The feature stage: disparities and descriptors, with the same bits from every back end."""
