# Breaking a substitution cipher with the letter pairs of a few pages of English.
# The note beside the answer gives the best decoding found.
model:
  kind: cipher
  text: english.txt
  ciphertext: >-
    iw zxdw ztkkwa ozw qhaws pakwm ozw oztmk uohaw hb ozw fxmkwa ixrr izwmw ozw vxoz opmau khia oh
    ozw mtdwm xak shp qpuo lhqw bhm to ha ozw btmuo atfzo ozxo ozwmw tu ah qhha ymtaf x rxqv xak x
    uomhaf yxf ypo kh aho rtfzo ozw rxqv paotr shp zxdw vxuuwk ozw rxuo zhpuw ywlxpuw ozw vwhvrw
    ozwmw xmw xixjw xo xrr zhpmu xak ozws itrr ixao oh jahi izxo shp xmw khtaf izwa shp zxdw to fh
    uomxtfzo oh ozw uoxotha xak oxjw ozw wxmrs omxta oh ozw lhxuo izwmw qs ymhozwm itrr yw ixtotaf
    itoz ozw yhxo
ask: {fit: E(log_likelihood)}
estimator: {kind: mcmc, draws: 10000, burn_in: 10000}
seeds: {count: 3}
sweep:
  - {sampler: metropolis}
  - {sampler: tempering, sampler.replicas: 8, sampler.hottest: 12}
