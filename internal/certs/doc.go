// Package certs gives the webhook a serving certificate that issues, rotates
// and heals itself.
//
// The CA is in a Secret. Each replica signs a short-lived leaf of its own, in
// memory, and keeps the webhook configuration's caBundle equal to the Secret.
// There is no leader: every write is conditional on what was read, so whichever
// replica writes first is followed by the others.
//
// A CA that nears its end, and a Secret that is deleted or corrupt, are handled
// alike:
//
//  1. A new CA is stored, and joins the old one in caBundle.
//  2. Once the API servers have had time to load that, leaves move to the new CA.
//  3. After the overlap the old CA leaves the Secret and caBundle.
//
// The libraries for this job skip those steps. open-policy-agent/cert-controller
// and knative.dev/pkg each replace the CA and the leaf in one write and publish
// a single CA, so calls fail until every replica and API server has caught up.
// Neither makes a deleted Secret again, and cert-controller serves from a mounted
// volume, which the kubelet refreshes up to a minute late.
package certs
