# A stand-in for consul-k8s 0.49 with external servers. It has the names, labels,
# ports and habits that a handover meets, and client-acl-init in place of acl-init.
apiVersion: v2
name: stand-in
version: 0.49.0
