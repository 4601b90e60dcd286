#include "site.h"

namespace ptx {

Site::Site(const Program& program, const Origin& origin) : program(&program), source_line(origin.source_line) {
  const std::string opcode = "." + origin.opcode + ".";
  const auto has = [&](auto... words) { return (... || (opcode.find(text(".%s.", words)) != Name::npos)); };
  const auto is = [&](auto... words) { return (... || opcode.starts_with(text(".%s.", words))); };

  agent = is("cp", "st.async", "red.async") && has("mbarrier::complete_tx::bytes") ? delivery
          : is("cp.async.bulk", "cp.reduce")                                       ? bulk_stores
          : is("cp.async")                                                         ? copies
          : is("wgmma")                                                            ? wgmmas
                                                                                   : thread;
  strength = has("volatile") ? is_volatile
             : is("atom", "red", "cp.reduce") || (is("ld", "st") && has("relaxed", "acquire", "release")) ? atomic
                                                                                                          : plain;
  fence = is("griddepcontrol")              ? of_launches
          : is("fence.proxy.async")         ? of_async_proxy
          : has("proxy") || is("tensormap") ? of_nothing
                                            : of_memory;
  meeting = is("shfl", "vote", "match", "redux", "elect", "wgmma", "wmma", "ldmatrix", "stmatrix") ? orders_reads
                                                                                                   : orders_all;
  is_store = is("st") && !is("st.async", "st.bulk");
  adds = strength == atomic && has("add", "inc", "dec");
  is_narrow = has("cta", "cluster");
  releases = has("release", "acq_rel");
  drops_cache = !is_narrow && (is("membar") || has("acquire", "acq_rel", "sc") || is("fence.gpu", "fence.sys"));
  is_cached = is("ld") && !strength && !has("cg", "cv", "L1::no_allocate");
  is_relaxed = has("relaxed");
  frees_sources = has("read");
  is_of_matrix = is("ldmatrix", "stmatrix", "wmma.load", "wmma.store");
  is_mbarrier_init = is("mbarrier.init");
  is_shuffle = is("shfl");
  is_wgmma = is("wgmma.mma_async");
  is_parameter = has("param", "param::func", "param::entry");
  cost = is("mma") ? 100 : is("wmma.mma") ? 250 : 1;
}

}  // namespace ptx
