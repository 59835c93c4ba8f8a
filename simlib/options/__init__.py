"""The options of a model, which the verbs on users' data and the models of a study share."""
