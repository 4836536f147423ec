global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# A job for each service, since the rules tell relays apart by job.
scrape_configs:
  - {job_name: orders, static_configs: [{targets: ["orders:8080"]}]}
  - {job_name: inventory, static_configs: [{targets: ["inventory:8080"]}]}
  - {job_name: email, static_configs: [{targets: ["email:8080"]}]}
  - {job_name: sales, static_configs: [{targets: ["sales:8080"]}]}
  - {job_name: fulfilment, static_configs: [{targets: ["fulfilment:8080"]}]}
