load_from:
  - python_module:
      module_name: pipelines.location
      location_name: recs-bench
      working_directory: .
