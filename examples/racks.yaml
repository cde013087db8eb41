# yaml-language-server: $schema=muster.schema.json
#
# Racks and zones from a spreadsheet. Each cell in the host's row is a fact,
# named after its column: "Asset Tag" is inventory-asset_tag.
apiVersion: muster.internal/v1
inventory:
  file: racks.csv
  hostColumn: Host
labels:
  topology.kubernetes.io/zone: ${inventory-zone}
  example.com/rack: ${inventory-rack}
annotations:
  example.com/asset-tag: ${inventory-asset_tag}
# The spreadsheet wins over a zone that someone set by hand.
takeOver: [topology.kubernetes.io/zone]
rules:
  - when: inventory-status = retiring
    taints: ["example.com/retiring:NoSchedule"]
