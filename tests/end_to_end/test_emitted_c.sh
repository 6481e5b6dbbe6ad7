# shellcheck shell=bash

test_the_c_opens_with_a_summary_and_true_contents() { # sanitized
    make_experiment
    ginc model.gin --emit=c >train.c
    head -n 24 train.c >screen
    contains screen "Bert for TextClassification" "2 layers of width 36" "AdamW" "the CPU, in float32"
    sed -nE 's/^ \* +([0-9]+)  (\w+) .*/\1 \2/p' screen >contents
    same "$(cut -d ' ' -f 2 contents | xargs)" "declarations forward gradient update init loops tables texts"
    same "$(sed -nE '/^\/\* ==== /{=;s/.* ==== (\w+):.*/\1/p}' train.c | xargs)" "$(xargs <contents)"
    # No function and no other table comes before the forward pass.
    same "$(grep -m 1 -E '(\)|=) \{$' train.c)" "static const struct ginc_call forward_calls[] = {"
}

test_every_call_has_a_formula_and_named_operands() { # sanitized
    make_experiment
    ginc model.gin --emit=c >bert.c
    contains bert.c "/* ---- layer_0.attention (model.gin:" "layer_0.ffn, backward" \
        "/* query[tokens, 36] = embeddings.norm @ query.weight^T + query.bias */" \
        "/* query.weight.grad[36, 36] = query.grad^T @ embeddings.dropped */" \
        "[A] = eval_embeddings_norm" ".loop = add_bias_36,"
    ginc model.gin --emit=c --gin.train.{optimizer=Lamb,recompute=True,dtype=bf16} >mixed.c
    ginc model.gin --emit=c -O0 --gin.train.{model='@FNet()',task=mlm,tokenizer='@Bytes()'} \
        --gin.FNet.{num_layers=1,hidden_size=8,mixing='@FractionalFourier()'} >fnet.c 2>err
    local file
    for file in bert.c mixed.c fnet.c; do
        # One line for each call, with the comments before it.
        sed -n '/_calls\[\] = {$/,/^};/p' $file | tr -d '\n' | sed 's/},\( *\/\*\|};\)/}\n\1/g' | grep '&ginc_' >calls
        same "$(wc -l <calls)" "$(grep -c '^    {&ginc_' $file)"
        (($(wc -l <calls) > 100))
        same "$(grep -cE '\] = .*\*/ +\{&ginc_|The same, for rows' calls)" "$(wc -l <calls)"
        same "$(grep -cE '\{&ginc_map(_rows)?, \.loop|\{&ginc_\w+, +\{(\[[A-Z_]+\] = \w+,? *)+\}' calls)" "$(wc -l <calls)"
        cc -fsyntax-only -fopenmp-simd -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror -I"$BUILD/include" $file
    done
}

test_the_page_on_debugging_quotes_real_code() { # sanitized
    make_experiment
    printf 'Bert.%s\n' hidden_size=128 num_heads=2 intermediate_size=512 >>model.gin
    ginc model.gin --emit=c | sed 's/model.gin:[0-9]*/model.gin:19/' >train.c
    awk '/^```/ { is_code = /^```c$/; next } is_code' "$SOURCE/docs/debugging.md" >quoted
    (($(wc -l <quoted) > 5))
    same "$(grep -cxFf train.c quoted)" "$(wc -l <quoted)"
    contains train.c "static void $(sed -n 's/^(gdb) break //p' "$SOURCE/docs/debugging.md")("
}
