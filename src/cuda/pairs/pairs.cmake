target_sources(rowfold_objects PRIVATE
               pairs/base.c pairs/choice.c pairs/direct.c pairs/filter.c pairs/list.c
               pairs/matches.c pairs/matrix.c pairs/moduli.c pairs/nearest.c pairs/panel.c
               pairs/residues.c pairs/search.c pairs/sparse.c pairs/thin.c pairs/tiles.c)
list(APPEND modules pairs/choose pairs/decode pairs/encode pairs/few pairs/filter pairs/index
                    pairs/lists pairs/pack pairs/products pairs/quantise pairs/sparse pairs/survey
                    pairs/thin pairs/tiles)
list(APPEND hopper_modules pairs/products)
