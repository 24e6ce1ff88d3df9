schema: ../invoice.schema.json
examples: [../examples.csv]
