id: tickets
targets:
  - {ref: workflow:tickets@draft, connection: tickets}
dataset: tickets.csv
metrics:
  - {metric: custom, name: stringSimilarity, gte: 0.8}   # custom: the workflow records it
