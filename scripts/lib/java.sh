# Java discovery for scripts/setup and scripts/cluster. Source this file; it only defines a function.

# Usage: find_java_home VERSION
#
# Print the home directory of the first Java installation whose major version is VERSION, or return 1 if
# there is none. The working directory must be the repository root, where scripts/setup creates .java/.
find_java_home() {
  local version=$1
  local java properties
  local candidates=(
    "${JAVA_HOME:-}/bin/java"
    java
    ".java/$version/lib/jvm/bin/java"
    /usr/lib/jvm/*/bin/java
    {/opt/homebrew,/usr/local}"/opt/openjdk@$version/bin/java"
  )
  for java in "${candidates[@]}"; do
    properties=$("$java" -XshowSettings:properties -version 2>&1) || continue
    if grep -Eq "java.specification.version = $version$" <<<"$properties"; then
      sed -n 's/^ *java.home = //p' <<<"$properties"
      return 0
    fi
  done
  return 1
}
